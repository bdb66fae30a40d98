# The reports carry Chart.js inside them. It is copied from the system's package to beside
# share/sce, so that a bundle has it too.

find_file(SCE_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, from the package libjs-chart.js")
find_file(SCE_CHART_JS_LICENCE copyright PATHS /usr/share/doc/libjs-chart.js NO_DEFAULT_PATH)

set(chart_folder ${PROJECT_BINARY_DIR}/share/sce-chart.js)
configure_file(${SCE_CHART_JS} ${chart_folder}/chart.min.js COPYONLY)
if(SCE_CHART_JS_LICENCE)
  configure_file(${SCE_CHART_JS_LICENCE} ${chart_folder}/copyright COPYONLY)
endif()
install(DIRECTORY ${chart_folder} DESTINATION share COMPONENT runtime)
