"""Frees what a training had reserved when its controller was killed."""

import ray
from ray._private.state import state
from ray.core.generated import gcs_pb2
from ray.util.placement_group import PlacementGroup, remove_placement_group


def free_abandoned() -> None:
    """Ray keeps a placement group until the whole server ends, and Ray Train's own cleaner needs the dashboard."""
    ours = ray.get_runtime_context().get_job_id()
    for entry in state._connect_and_get_accessor().get_placement_group_table():
        group = gcs_pb2.PlacementGroupTableData.FromString(entry)  # type: ignore[attr-defined]
        if group.state != group.REMOVED and group.creator_actor_dead and group.creator_job_id.hex() == ours:
            creator = state.actor_table(group.creator_actor_id.hex())
            if creator.get("ActorClassName") == "TrainController":
                remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))
