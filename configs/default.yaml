# The defaults of `sce run`. A file given with --config needs only the keys that it changes, and
# flags override both. docs/running.md describes each key.

search:
  seed: 0
  epochs: 2
  generations: 2 # In each epoch.
  population: 6 # Children in each generation, and survivors that breed them.
  seeds: 8 # Size of the first population.
  tournament: 3
  crossover_rate: 0.4
  repair_tries: 2
  noise: 0.005 # A challenger must beat the elite by more than this share of its time.
  roofline_margin: 0.01 # The search ends once the time is within this share of the floor.
  stall_margin: 0.15 # Within this share of the floor, it ends after a generation with no gain.
  roofline: true
  rag: true
  cpu_compile_share: 0.2 # Without a GPU, only this share of each generation is compiled.
  pytorch_regions: false # PyTorch may run the regions that it is faster on.

team: # docs/clusters.md describes these, and the slurm keys.
  workers: 0 # Each epoch is a round of this many; 0 for a team only on a plateau.
  plateau: 5 # Generations in a row with at most a small gain; 0 for never. A default run has 4.
  plateau_workers: 3 # These share out search.population.
  small_gain: 0.02

judge:
  precision: auto # torch, strict, tf32, or auto: tf32 for suites and torch for files.
  baselines: true
  teeth: false # Fault injection: the judge must reject damaged copies of each winner.
  profile: false # Nsight Compute profiles the elite before each epoch.

machine:
  executor: auto # local: every GPU that device allows. slurm. auto: local, by default on one GPU.
  device: auto # cpu, cuda:N or cuda:N,M,...
  target: auto # The GPU's own, or h100 without one.
  wgmma: true # Off, Hopper multiplies with mma.sync, as every other chip does.
  history: auto # ~/.local/share/sce/history
  project: auto # Whose the new records are: by the problem's checkout, a name, or none.
  jobs: 0 # Compilers at once; 0 for one on each core.
  concurrent_problems: 0 # 0 to derive it from jobs.
  time_limit_s: 0 # 0 for none.

slurm: # What is none is left to Slurm.
  jobs: 2 # At once, each with one GPU.
  partition: none
  account: none
  time_limit: "60" # Of one job, as sbatch takes it. A job that reaches it is replaced.
  gres: auto # gpu:1, or none with device cpu.
  constraint: none
  memory: none
  cpus: 4
  options: none # More for sbatch, such as --qos=short --exclusive.
  poll_s: 10
  lost_after_s: 120
  linger_s: 600

llm: # docs/llm.md describes these.
  model: none # PROVIDER/MODEL[@TEMPERATURE], or several with commas between them.
  manager: none # An agent's own model or models.
  translator: none
  revisor: none
  url: none # In place of the provider's own.
  prices: none # PROVIDER/MODEL=INPUT:OUTPUT in dollars for a million tokens, with commas between.
  only: false # No native children.
  crossover: strategy # Or code.
  language: cuda # Or triton.
  children: 2 # In each generation.
  repair_tries: 2
  prompts: none # A folder of files that replace those of agents/prompts.
  notes: none # A file of API notes for the prompts that write code.
  share_history: false # Prompts show the code, names and ideas of other projects' records too.
  concurrency: 8
  timeout_s: 600 # For one prompt, with all its tries. A reply that keeps arriving gets longer.
  retries: 5
  reply_tokens: 16000
  max_tokens: 0 # For the run; 0 for no limit.
  max_tokens_per_problem: 0
  max_dollars: 0
  max_dollars_per_problem: 0
