# Runs each target on its seeds only. scripts/fuzz does the fuzzing.
sce_test(fuzz sce_workload)
target_sources(fuzz_test PRIVATE targets.cc)
