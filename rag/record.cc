#include "rag/record.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr double kLeastRatePerS = 1e6;

Hardware HardwareOf(const pb::DeviceShape& device) {
  const pb::DeviceShape::Rates& rates = device.ceilings();
  return {{device.target(), device.sm(), device.multiprocessors(), device.max_threads_per_sm(),
           device.shared_bytes_per_block(), device.shared_bytes_per_sm(), device.l2_bytes()},
          {rates.read_bytes_per_s(), rates.write_bytes_per_s(), rates.copy_bytes_per_s(),
           rates.fp32_flops_per_s(), rates.tf32_flops_per_s(), rates.fp16_flops_per_s(),
           device.has_ceilings()}};
}

bool AllFiniteFrom(double least, std::initializer_list<float> values) {
  return std::ranges::all_of(values, [&](float x) { return std::isfinite(x) && x >= least; });
}

bool IsMeasuredDevice(const pb::DeviceShape& device) {
  const pb::DeviceShape::Rates& rates = device.ceilings();
  return device.multiprocessors() > 0 && device.max_threads_per_sm() > 0 &&
         device.shared_bytes_per_sm() >= 0 &&
         AllFiniteFrom(kLeastRatePerS, {rates.read_bytes_per_s(), rates.copy_bytes_per_s(),
                                        rates.fp16_flops_per_s()});
}

bool IsPossibleLaunch(const pb::LaunchCounts& launch, const pb::Strategy& strategy) {
  return launch.region() >= 0 && launch.region() < strategy.regions_size() &&
         std::min({launch.threads(), launch.shared_bytes(), launch.registers(),
                   launch.spill_bytes()}) >= 0 &&
         launch.blocks() >= 0 &&
         AllFiniteFrom(0, {launch.dram_bytes(), launch.l2_bytes(), launch.scalar_ops(),
                           launch.tensor_flops(), launch.in_flight_bytes()});
}

}  // namespace

pb::DeviceShape DescribeDevice(const std::string& name, const Hardware& hardware) {
  const auto& [target, ceilings] = hardware;
  pb::DeviceShape device;
  device.set_name(name);
  device.set_target(target.name);
  device.set_sm(target.sm);
  device.set_multiprocessors(target.multiprocessors);
  device.set_max_threads_per_sm(target.max_threads_per_sm);
  device.set_shared_bytes_per_block(target.shared_bytes_per_block);
  device.set_shared_bytes_per_sm(target.shared_bytes_per_sm);
  device.set_l2_bytes(target.l2_bytes);
  if (!ceilings.measured) return device;
  pb::DeviceShape::Rates& rates = *device.mutable_ceilings();
  rates.set_read_bytes_per_s(static_cast<float>(ceilings.read_bytes_per_s));
  rates.set_write_bytes_per_s(static_cast<float>(ceilings.write_bytes_per_s));
  rates.set_copy_bytes_per_s(static_cast<float>(ceilings.copy_bytes_per_s));
  rates.set_fp32_flops_per_s(static_cast<float>(ceilings.fp32_flops_per_s));
  rates.set_tf32_flops_per_s(static_cast<float>(ceilings.tf32_flops_per_s));
  rates.set_fp16_flops_per_s(static_cast<float>(ceilings.fp16_flops_per_s));
  return device;
}

void SetProfile(const CostProfile& profile, pb::Record& record) {
  record.clear_launches();
  for (size_t region = 0; region < profile.regions.size(); ++region) {
    for (const LaunchProfile& launch : profile.regions[region].launches) {
      pb::LaunchCounts& counts = *record.add_launches();
      counts.set_region(static_cast<int>(region));
      counts.set_skeleton(launch.skeleton);
      counts.set_dram_bytes(static_cast<float>(launch.work.dram_bytes));
      counts.set_l2_bytes(static_cast<float>(launch.work.l2_bytes));
      counts.set_scalar_ops(static_cast<float>(launch.work.scalar_ops));
      counts.set_tensor_flops(static_cast<float>(launch.work.tensor_flops));
      counts.set_in_flight_bytes(static_cast<float>(launch.work.bytes_in_flight_per_thread));
      counts.set_blocks(launch.blocks);
      counts.set_threads(launch.threads);
      counts.set_min_blocks(launch.min_blocks_per_sm);
      counts.set_shared_bytes(static_cast<int>(launch.shared_bytes));
      counts.set_registers(launch.registers);
      counts.set_spill_bytes(static_cast<int>(launch.spill_bytes));
    }
  }
}

std::vector<CostSample> ToCostSamples(const pb::Record& record) {
  if (record.metrics().latency_ms() <= 0 || record.launches().empty()) return {};
  ProgramGenes genes = FromProto(record.strategy());
  // A language model's kernel does more than the counts of its plan say.
  if (!record.strategy().free_text().empty() || genes.HasWrittenRegion()) return {};
  CostSample sample{.problem = record.problem().key(),
                    .device = record.device().name(),
                    .hardware = HardwareOf(record.device()),
                    .latency_ms = record.metrics().latency_ms()};
  for (RegionGenes& region : genes.regions) {
    sample.profile.regions.push_back({std::move(region.kind), std::move(region.genes)});
  }
  for (const pb::LaunchCounts& counts : record.launches()) {
    const WorkEstimate work{counts.dram_bytes(), counts.l2_bytes(), counts.scalar_ops(),
                            counts.tensor_flops(), counts.in_flight_bytes()};
    sample.profile.regions.at(counts.region())
        .launches.push_back({counts.skeleton(), work, counts.blocks(), counts.threads(),
                             counts.min_blocks(), counts.shared_bytes(), counts.registers(),
                             counts.spill_bytes()});
  }
  if (record.region_ms_size() != std::ssize(sample.profile.regions)) return {sample};
  const CostProfile whole = std::exchange(sample.profile, {});
  const std::string cut = ToString(genes.partition);
  std::vector<CostSample> samples;
  for (int region = 0; region < record.region_ms_size(); ++region) {
    if (record.region_ms(region) <= 0 || whole.regions[region].launches.empty()) continue;
    CostSample& own = samples.emplace_back(sample);
    own.profile = {{whole.regions[region]}};
    own.latency_ms = record.region_ms(region);
    own.region = fmt::format("{} {}", cut, region);
  }
  return samples;
}

std::string WhyInvalid(const pb::Record& record) {
  const pb::Metrics& metrics = record.metrics();
  if (record.problem().key().empty()) return "it has no problem.key";
  if (record.outcome() == pb::Record::VERIFIED || record.outcome() == pb::Record::SCREENED) {
    if (!AllFiniteFrom(0, {metrics.latency_ms(), metrics.initial_ms(), metrics.eager_ms(),
                           metrics.best_torch_ms(), metrics.floor_ms()}) ||
        metrics.latency_ms() == 0) {
      return "its metrics need a positive latency_ms, and no time may be negative or infinite";
    }
    if (!IsMeasuredDevice(record.device())) return "it has a time, but its device was not measured";
  } else if (record.outcome() == pb::Record::EMULATED || record.outcome() == pb::Record::FAILED) {
    if (metrics.ByteSizeLong() != 0) return "it was not timed, so it may have no metrics";
  } else {
    return "its outcome is none of VERIFIED, SCREENED, EMULATED and FAILED";
  }
  for (const pb::RegionResult& each : record.region_results()) {
    if (record.outcome() != pb::Record::VERIFIED || !AllFiniteFrom(0, {each.latency_ms()})) {
      return "its region_results need the outcome VERIFIED, and times that are not negative or "
             "infinite";
    }
  }
  if (!std::ranges::all_of(record.region_ms(), [](float ms) { return AllFiniteFrom(0, {ms}); }))
    return "a time in its region_ms is negative or infinite";
  for (const pb::LaunchCounts& launch : record.launches()) {
    if (!IsPossibleLaunch(launch, record.strategy())) {
      return "a launch has a negative or infinite count, or a region that the strategy lacks";
    }
  }
  return "";
}

bool IsWin(const pb::Record& record) {
  return record.outcome() == pb::Record::VERIFIED || record.outcome() == pb::Record::EMULATED;
}

std::string CanonicalBytes(const google::protobuf::Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream buffer(&bytes);
    google::protobuf::io::CodedOutputStream stream(&buffer);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

std::string SummarizeStrategy(const pb::Strategy& strategy) {
  return ToString(FromProto(strategy));
}

}  // namespace sce
