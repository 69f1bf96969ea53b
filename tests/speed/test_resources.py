import os

import pytest

from gpuguard.speed import jobs as resources

GIB = 1 << 30
V1, V2 = "4:cpu,cpuacct:/jobs/7\n3:memory:/jobs/7\n", "0::/jobs/7\n"


@pytest.mark.parametrize(
    "groups, files, jobs",
    [
        ("", {}, 16),
        (V2, {"jobs/7/cpu.max": "max 100000", "jobs/7/memory.max": "max", "jobs/7/memory.current": 5}, 16),
        (V2, {"jobs/7/cpu.max": "250000 100000"}, 3),
        (V2, {"jobs/7/cpu.max": "800000 100000", "jobs/cpu.max": "200000 100000"}, 2),
        (V2, {"cpu.max": "400000 100000"}, 4),  # a container sees its own group as the root
        (V2, {"jobs/memory.max": 8 * GIB, "jobs/memory.current": 3 * GIB}, 5),
        (V2, {"memory.max": 8 * GIB, "memory.current": 8 * GIB, "memory.stat": f"anon 1\ninactive_file {6 * GIB}"}, 6),
        (V2, {"memory.max": GIB, "memory.current": GIB}, 1),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 16),
        (V1, {"cpu,cpuacct/jobs/cpu.cfs_quota_us": 700000, "cpu,cpuacct/jobs/cpu.cfs_period_us": 100000}, 7),
        (V1, {"memory/jobs/7/memory.limit_in_bytes": 4 * GIB, "memory/jobs/7/memory.usage_in_bytes": GIB}, 3),
        ("", {"../../../proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {9 << 20} kB"}, 9),
    ],
)
def test_jobs_stay_within_each_limit(sandbox, monkeypatch, groups, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    sandbox.write("proc/self/cgroup", groups)
    (sandbox.folder / "sys/fs/cgroup").mkdir(parents=True)
    for name, text in files.items():
        sandbox.write(f"sys/fs/cgroup/{name}", f"{text}\n")
    assert resources.parallel_jobs(GIB, str(sandbox.folder)) == jobs


def test_the_real_affinity_holds():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert resources.parallel_jobs(1) == 1
    finally:
        os.sched_setaffinity(0, cores)
