"""Where a search's time goes, by the layers of the user's module."""

from dataclasses import dataclass, field
from typing import Any

from sce.problem_file import ProblemFile


@dataclass
class Layer:
    """The regions that begin in one layer. Work that is fused into them counts with them."""

    name: str
    time_ms: float = 0.0  # Zero without a GPU.
    floor_ms: float = 0.0  # Zero if that of some region is not known.
    regions: list[dict[str, Any]] = field(default_factory=list)


def layers_of(result: dict[str, Any], problem: ProblemFile, text: str) -> list[Layer]:
    """For a row of results.json, and the text of its problem's file. The slowest comes first."""
    statements = text.split("\n")
    layers: dict[str, Layer] = {}
    for region in result.get("regions", ()):
        if not region.get("runs_once"):
            name = problem.users_layer(statements[region["line"] - 1]) if "line" in region else ""
            layers.setdefault(name, Layer(name or "(elsewhere)")).regions.append(region)
    for layer in layers.values():
        layer.time_ms = sum(region.get("screened_ms", 0.0) for region in layer.regions)
        if all("floor_ms" in region for region in layer.regions):
            layer.floor_ms = sum(region["floor_ms"] for region in layer.regions)
    return sorted(layers.values(), key=lambda layer: (-layer.time_ms, -layer.floor_ms))


def table_of(layers: list[Layer]) -> str:
    width = max(map(len, ["layer", *(layer.name for layer in layers)]))
    lines = [f"{'layer':<{width}}  {'ms':>8}  time / floor  implementation"]
    for layer in layers:
        time = f"{layer.time_ms:.4f}" if layer.time_ms else "-"
        ratio = f"{layer.time_ms / layer.floor_ms:.2f}x" if layer.time_ms * layer.floor_ms else "-"
        owners = dict.fromkeys(f"{each['implementation']} {each['kind']}" for each in layer.regions)
        lines.append(f"{layer.name:<{width}}  {time:>8}  {ratio:>12}  {', '.join(owners)}")
    return "\n".join(lines)
