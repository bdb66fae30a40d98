#!/usr/bin/env bash
exec "$(dirname "$0")/../scripts/sce" ablate --arms no_roofline,random "$@"
