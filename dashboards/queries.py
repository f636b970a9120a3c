"""The pieces of PromQL that the dashboards share."""

from dashboards.panels import Json, annotation

MODEL, CLASS, WORKER = "{{model}}", "{{class}}", "{{instance}}"
CHOSEN = 'model="$model"'
SEGMENT, BY_SEGMENT = "{{field}} = {{segment}}", "field, segment"


def metric(name: str, match: str = "") -> str:
    return f'streamboost_{name}{{pipeline="$pipeline"{", " * bool(match)}{match}}}'


def total(name: str, by: str = "", match: str = "") -> str:
    """A gauge over all partitions. While one moves, two workers may report it: hence the max."""
    once = f"max by ({', '.join(filter(None, ('partition', by)))}) ({metric(name, match)})"
    return f"sum by ({by}) ({once})" if by else f"sum({once})"


def lifetime(name: str) -> str:
    """A count over all partitions, which does not fall while one of them has no worker."""
    last_known = f"last_over_time({metric(name)}[1d])"
    return f"sum(max by (partition) ({metric(name)}) or max by (partition) ({last_known}))"


def or_zero(query: str) -> str:
    """For what truly is 0 when no worker answers. A lag or a rate of errors is then unknown."""
    return f"{query} or vector(0)"


def ratio(part: str, whole: str, by: str = "model", match: str = "") -> str:
    return f"{total(part, by, match)} / ({total(whole, by, match)} > 0)"


def rate(name: str, by: str = "", match: str = "") -> str:
    each = f"rate({metric(name, match)}[$__rate_interval])"
    return f"sum by ({by}) ({each})" if by else f"sum({each})"


def percentiles(name: str) -> dict[str, str]:
    buckets = rate(f"{name}_bucket", "le")
    return {f"p{p}": f"histogram_quantile({p / 100}, {buckets})" for p in (50, 99)}


def growth(name: str, by: str, match: str = "") -> str:
    """What a gauge that counts has gained in ten minutes, over all partitions."""
    return f"sum by ({by}) (max by (partition, {by}) (delta({metric(name, match)}[10m])))"


def mean(name: str, by: str) -> str:
    return f"avg by ({by}) (max by (partition, {by}) ({metric(name)}))"


def operations() -> list[Json]:
    rollbacks = f"changes({metric('rollback_time_seconds')}[$__rate_interval])"
    return [
        annotation("Roll-backs", "red", f"max({rollbacks}) > 0"),
        annotation("Pauses", "yellow", f"max({metric('paused')}) > 0"),
    ]
