"""The few kinds of Grafana panel that the dashboards use, and their layout."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

_SOURCE = {"type": "prometheus", "uid": "${source}"}
_GRID_WIDTH = 24
_LAST_VALUE = {"calcs": ["lastNotNull"], "values": False}
_SCHEMA_VERSION = 41
_BASELINES_DASHED = {
    "matcher": {"id": "byRegexp", "options": "/^(majority|mean|last_label|target)$/"},
    "properties": [{"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [8, 8]}}],
}


def row(title: str) -> Json:
    size = {"w": _GRID_WIDTH, "h": 1}
    return {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": size}


def series(
    title: str, text: str, queries: Mapping[str, str], unit: str = "short", width: int = 8
) -> Json:
    """A chart over time. `queries` maps each legend to its PromQL."""
    return _panel("timeseries", title, text, queries, width, 9) | {
        "options": {
            "legend": {
                "showLegend": True,
                "displayMode": "list",
                "placement": "bottom",
                "calcs": [],
            },
            "tooltip": {"mode": "multi", "sort": "desc"},
        },
        "fieldConfig": {
            "defaults": {
                "unit": unit,
                "color": {"mode": "palette-classic"},
                "custom": {"lineWidth": 2, "showPoints": "never"},
            },
            "overrides": [_BASELINES_DASHED],
        },
    }


def bars(title: str, text: str, queries: Mapping[str, str], width: int = 8) -> Json:
    """The latest values of shares, from 0 to 100%."""
    defaults = {"unit": "percentunit", "min": 0, "max": 1, "decimals": 2}
    return _panel("bargauge", title, text, queries, width, 9) | {
        "options": {
            "orientation": "horizontal",
            "displayMode": "basic",
            "reduceOptions": _LAST_VALUE,
        },
        "fieldConfig": {
            "defaults": defaults | {"color": {"mode": "palette-classic"}},
            "overrides": [],
        },
    }


def stat(title: str, text: str, query: str, width: int = 6) -> Json:
    return _panel("stat", title, text, {title: query}, width, 4) | {
        "options": {"colorMode": "none", "graphMode": "none", "reduceOptions": _LAST_VALUE},
        "fieldConfig": {"defaults": {"unit": "locale"}, "overrides": []},
    }


def _panel(
    kind: str, title: str, text: str, queries: Mapping[str, str], width: int, height: int
) -> Json:
    # Only a chart looks back: elsewhere an old value would pass for the present one.
    instant = kind != "timeseries"
    targets = [
        {
            "refId": ref,
            "expr": query,
            "legendFormat": legend,
            "instant": instant,
            "range": not instant,
        }
        for ref, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]
    return {
        "type": kind,
        "title": title,
        "description": text,
        "gridPos": {"w": width, "h": height},
        "datasource": _SOURCE,
        "targets": targets,
    }


def annotation(name: str, color: str, query: str) -> Json:
    """Marks every chart wherever `query` has a result."""
    target = {"refId": "Anno", "expr": query}
    return {
        "name": name,
        "datasource": _SOURCE,
        "enable": True,
        "iconColor": color,
        "target": target,
    }


def dashboard(
    uid: str, title: str, panels: Sequence[Json], annotations: Sequence[Json], **choices: str
) -> Json:
    """Panels flow from left to right. Each of `choices` is a label to pick, and its series."""
    placed, x, y, tallest = [], 0, 0, 0
    for number, panel in enumerate(panels, 1):
        size = panel["gridPos"]
        if x + size["w"] > _GRID_WIDTH:
            x, y, tallest = 0, y + tallest, 0
        placed.append({"id": number, **panel, "gridPos": {"x": x, "y": y, **size}})
        x, tallest = x + size["w"], max(tallest, size["h"])
    source = {"type": "datasource", "name": "source", "label": "Prometheus", "query": "prometheus"}
    variables = [
        {
            "type": "query",
            "name": label,
            "datasource": _SOURCE,
            "query": f"label_values({selector}, {label})",
            "refresh": 2,  # when the time range changes
            "sort": 1,  # alphabetically
        }
        for label, selector in {"pipeline": "streamboost_ready", **choices}.items()
    ]
    return {
        "uid": uid,
        "title": f"streamboost: {title}",
        "tags": ["streamboost"],
        "schemaVersion": _SCHEMA_VERSION,
        "editable": True,
        "graphTooltip": 1,  # one crosshair for all charts
        "refresh": "5s",
        "time": {"from": "now-15m", "to": "now"},
        "links": [_link_to_siblings()],
        "annotations": {"list": list(annotations)},
        "templating": {"list": [source, *variables]},
        "panels": placed,
    }


def _link_to_siblings() -> Json:
    return {
        "type": "dashboards",
        "title": "streamboost",
        "tags": ["streamboost"],
        "includeVars": True,
        "keepTime": True,
        "asDropdown": False,
        "targetBlank": False,
        "icon": "dashboard",
        "tooltip": "",
    }
