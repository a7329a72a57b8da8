"""A rig and a training that are small enough for a test's server, and a look at that training's workers."""

import tomllib

from servers import until

TEXT = """
camera = {columns = 160, rows = 96}
stream = {speed = "4 px/frame", reynolds = 60}
body = [{column = 40, row = 48, diameter = "24 px"}]
shadow = [{shape = "polygon", column = [70, 100, 100, 70], row = [20, 20, 76, 76]}]
"""
RIG = tomllib.loads(TEXT)
OPTIONS = {"dimensions": 2, "snapshots": 12, "settle": 2, "steps": 25, "batch": 3, "precision": "float32"}


def held_at_a_checkpoint(server, job, count):
    """The job's workers, suspended just after they have stored their next checkpoint, so that they cannot finish."""

    def stored():
        return [path.stat().st_ino for path in server.storage.glob(f"jobs/{job.id}/parts/*/checkpoint")]

    before = stored()
    workers = until(lambda: len(found := server.processes("ray::RayTrainWorker")) == count and found, 300)
    until(lambda: stored() != before, 300, pause=0.005)
    for worker in workers:
        worker.suspend()
    return workers
