sce_library(executor sce_agents)

# The judge starts this program.
add_dependencies(sce_executor sce-runner)
