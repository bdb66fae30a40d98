// How a history lies in its Database. Released keys keep their meaning.
//
//   meta/NAME          the format, the last id, the starter's digest, the embedding's version
//   record/ID          a pb::Record, without its sources
//   source/DIGEST      a kernel's text
//   seen/DIGEST        marks a record's content, so that it is added once
//   entry/PROBLEM      a pb::IndexEntry     (derived)
//   win/PROBLEM/ID     marks a record       (derived)
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "rag/database.h"
#include "rag/proto/history.pb.h"

namespace sce::schema {

inline constexpr uint64_t kFormat = 1;

inline constexpr const char* kFormatKey = "meta/format";
inline constexpr const char* kLastIdKey = "meta/last_id";
inline constexpr const char* kStarterKey = "meta/starter";
inline constexpr const char* kEmbeddingKey = "meta/embedding";
inline constexpr const char* kRecords = "record/";
inline constexpr const char* kSources = "source/";
inline constexpr const char* kEntries = "entry/";

std::string WinsPrefix(std::string_view problem);

// Numbers are 16 hexadecimal digits, so that keys sort as they do.
std::string Encode(uint64_t number);
uint64_t Decode(std::string_view digits);
uint64_t NumberAt(const Database& store, const char* key);  // Zero if it is missing.

// Throws InputError, naming the history's `folder`, if `format` is above kFormat.
void RefuseNewerFormat(uint64_t format, const std::filesystem::path& folder);

// Throws EnvironmentError if the bytes are no such message.
void Parse(std::string_view bytes, google::protobuf::Message& message);

// Adds the records that are new, all at once, and returns their number. One call at a time.
int Append(std::span<const pb::Record> records, Database& store);

// Makes the derived keys anew from the records, and marks them as of this release's embedding.
void RebuildIndex(Database& store);

}  // namespace sce::schema
