# The paper's own set-up: an A100, and DeepSeek-R1 as every agent, with no native children.
# NOT RUN: sce has never been on an A100, and has never called a hosted model.
#
#   export DEEPSEEK_API_KEY=...
#   sce run --suite kernelbench-l1 --config paper_repro/set-up.yaml --profile --max-tokens 50000000
#
# What is not set here has sce's default, not the paper's value. The judge is still sce's.
search:
  epochs: 2
machine:
  target: a100
llm:
  model: deepseek/deepseek-v4-pro # DeepSeek has retired R1. To match the paper, serve it with vllm.
  only: true
