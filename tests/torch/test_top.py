"""`symmem top` on a PyTorch job."""

import json
import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist


def wait_until_top_names_me():
    """Rank 2 is stuck here, while rank 1 waits for it and rank 0 waits for rank 1."""
    command = [sys.executable, "-m", "symmem", "top", str(os.getpid()), "--json", "-i", "200ms"]
    for _ in range(50):
        [job] = json.loads(subprocess.check_output(command))["jobs"]
        ranks = [rank for group in job["groups"] for rank in group["ranks"]]
        waiting = {rank["global_rank"] for rank in ranks if rank["waiting_for"]}
        if waiting == {0, 1} and [late["share"] > 0.9 for late in job["late"]] == [True]:
            return job["late"][0]
    raise AssertionError(job)


@pytest.mark.ranks
def test_it_names_the_absent_rank_at_the_end_of_a_chain(device):
    members = {"second stage": [1, 2], "first stage": [0, 1]}
    groups = [(ranks, dist.new_group(ranks, group_desc=name)) for name, ranks in members.items()]
    mine = [group for ranks, group in groups if dist.get_rank() in ranks]
    tensor = torch.ones(8, device=device)

    def step():
        for group in mine:
            dist.all_reduce(tensor, group=group)
            tensor.cpu()

    step()
    late = wait_until_top_names_me() if dist.get_rank() == 2 else None
    step()
    for group in mine:
        dist.destroy_process_group(group)
    if late is not None:
        assert (late["global_rank"], late["rank"], late["process"]) == (2, 1, os.getpid())
        assert late["description"] == "second stage"
