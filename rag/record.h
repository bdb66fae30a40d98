// Builds the parts of a record, and reads them back. Pure functions.
//
//   pb::Record record;
//   *record.mutable_problem() = DescribeProblem(digest, name, family, Partition(graph), precision);
//   *record.mutable_device() = DescribeDevice(device_name, hardware);
//   *record.mutable_strategy() = realised;
//   record.set_outcome(pb::Record::SCREENED);
//   record.mutable_metrics()->set_latency_ms(measured_ms);
//   SetProfile(profile, record);
#pragma once

#include <optional>
#include <string>

#include "rag/proto/history.pb.h"
#include "roofline/cost_model.h"
#include "strategy/ir/program.h"
#include "strategy/schedule/scheduler.h"

namespace sce {

// `program` is the default partition. The name and family are only shown, never matched on.
pb::ProblemShape DescribeProblem(const std::string& key, const std::string& name,
                                 const std::string& family, const Program& program,
                                 Precision precision);

// Leaves out ceilings that were not measured.
pb::DeviceShape DescribeDevice(const std::string& name, const Hardware& hardware);

// The profile's regions must be those of the record's strategy, which supplies their genes.
void SetProfile(const CostProfile& profile, pb::Record& record);

// One for each region if it has their times. None unless it has a measured time and a profile.
std::vector<CostSample> ToCostSamples(const pb::Record& record);

// Why a history refuses the record, or "". For one: a time on a device that was not measured.
std::string WhyInvalid(const pb::Record& record);

// Whether it passed every draw, on a GPU or on the CPU.
bool IsWin(const pb::Record& record);

// Equal messages give equal bytes, which plain serialization does not promise for maps.
std::string CanonicalBytes(const google::protobuf::Message& message);

// A strategy on one line: "row: vector_access(width=4), warp_shuffle; map: ...".
std::string SummarizeStrategy(const pb::Strategy& strategy);

}  // namespace sce
