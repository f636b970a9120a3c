"""A real Prometheus, and the dashboards' queries to ask it."""

import json
import shutil
import urllib.parse
import urllib.request

from dashboards import generate
from tests.servers.process import HOST, Process, free_port, program

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(generate.FOLDER.iterdir())]
PANELS = {panel["title"]: panel for board in DASHBOARDS for panel in board["panels"]}
assert len(PANELS) == sum(len(board["panels"]) for board in DASHBOARDS), "titles must differ"
SETTINGS = generate.FOLDER.parents[1] / "prometheus"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus(Process):
    """Runs on the project's own settings and alerts, with the given addresses as its targets."""

    def __init__(self, folder, addresses, settings=SETTINGS):
        shutil.copytree(settings, folder)
        (folder / "workers.yml").write_text(json.dumps([{"targets": addresses}]))
        self.address = f"{HOST}:{free_port()}"
        command = [
            program("prometheus", "The test of the dashboards"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]
        super().__init__(command, folder / "log")

    def query(self, expression, pipeline="shop"):
        """Each series as (labels, value), with Grafana's variables filled in."""
        variables = {"$pipeline": pipeline, "$model": "champion", "$__rate_interval": "10m"}
        for name, value in variables.items():
            expression = expression.replace(name, value)
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with OPENER.open(url) as answer:
                results = json.load(answer)["data"]["result"]
        except OSError as error:
            if getattr(error, "code", 503) == 503:  # not up yet
                return []
            raise
        return [(result["metric"], float(result["value"][1])) for result in results]

    def wait_for(self, expression):
        self.wait_until(lambda: self.query(expression), expression, interval=0.5)

    def panel(self, title, label, pipeline="shop", target=0):
        series = self.query(PANELS[title]["targets"][target]["expr"], pipeline)
        return {labels[label]: value for labels, value in series}
