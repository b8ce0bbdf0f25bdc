"""Real engines on loopback, each with two workers that do not have Shardwright until a job brings it.

Each function starts one, and gives Beam's options for it.
"""

import json
import os
import subprocess
import sys
import sysconfig
import urllib.request
import zipfile
from importlib import metadata

import pytest

from tests.services.processes import TOOLS, free_port, wait_for

_OPENS = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch")
_JVM = [*(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENS), "-XX:TieredStopAtLevel=1"]


def _environment():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def _script(path, text):
    path.write_text(f"#!/bin/sh\nset -e\n{text}\n")
    path.chmod(0o755)
    return path


def _bare_python(folder):
    """A script that makes an environment in $1 with our libraries. Only their folder is linked, not the project's."""
    site = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    return _script(
        folder / "bare-python",
        f'"{sys.executable}" -m venv --without-pip "$1"\necho "{sysconfig.get_path("purelib")}" > "$1/{site}/libs.pth"',
    )


def _require(path, name):
    if not path.exists():
        pytest.skip(f"run .ci/install {name}")
    return path


def _beam_workers(folder, name):
    """Each worker starts as in Beam's container: its boot program installs the staged packages, then runs Python."""
    boot = _require(TOOLS / "bin" / "container", name)
    script = _script(
        folder / "worker",
        f'own="{folder}/worker-$$"\n"{_bare_python(folder)}" "$own"\n'
        'export PATH="$own/bin:$PATH" RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1\n'
        f'cd "$own"\nexec "{boot}" "$@" --semi_persist_dir="$own"',
    )
    return ["--environment_type=PROCESS", f"--environment_config={json.dumps({'command': str(script)})}"]


def _job_server(servers, java, main, *arguments):
    port = free_port()
    ports = ["--job-port", port, "--artifact-port", free_port(), "--expansion-port", free_port()]
    places = ["--job-host", "127.0.0.1", "--artifacts-dir", servers.folder / "artifacts"]
    servers.start("job-server", [*java, main, *ports, *places, *arguments], port=port, env=_environment())
    return [f"--job_endpoint=127.0.0.1:{port}"]


def _count_at(url, key):
    with urllib.request.urlopen(url) as answer:
        return json.load(answer).get(key)


def dask(servers):
    port, python = free_port(), servers.folder / "env" / "bin" / "python"
    subprocess.run([_bare_python(servers.folder), servers.folder / "env"], check=True)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = [python, "-m", "distributed.cli.dask_scheduler", "--port", port, *local]
    servers.start("scheduler", scheduler, port=port, env=_environment())
    worker = [python, "-m", "distributed.cli.dask_worker", f"127.0.0.1:{port}", "--nworkers", 2, "--nthreads", 1]
    servers.start("workers", [*worker, *local, "--local-directory", servers.folder], env=_environment())
    wait_for(lambda: (servers.folder / "workers.log").read_text().count("Registered to") >= 2, "two Dask workers")
    return [f"--dask_client_address=tcp://127.0.0.1:{port}"]


def prism(servers):
    port, pool = free_port(), free_port()
    command = [_require(TOOLS / "bin" / "prism", "prism"), f"--job_port={port}", "--serve_http=false"]
    servers.start("prism", command, port=port, env=_environment())
    _beam_workers(servers.folder, "prism")
    workers = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main", f"--service_port={pool}"]
    servers.start("pool", [*workers, f"--container_executable={servers.folder}/worker"], port=pool, env=_environment())
    return [f"--job_endpoint=127.0.0.1:{port}", "--environment_type=EXTERNAL", f"--environment_config=127.0.0.1:{pool}"]


def flink(servers):
    java = ["java", *_JVM, "-cp", f"{_require(TOOLS / 'flink' / 'jars', 'flink')}/*"]
    rest = free_port()
    hosts = ("jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")
    memory = {"task.heap": 512, "task.off-heap": 256, "framework.heap": 128, "framework.off-heap": 128, "managed": 128}
    settings = {
        **dict.fromkeys((*hosts, "rest.address", "rest.bind-address"), "127.0.0.1"),
        **{f"taskmanager.memory.{part}.size": f"{size}m" for part, size in memory.items()},
        **{f"taskmanager.memory.{part}.{end}": "64m" for part in ("network", "jvm-overhead") for end in ("min", "max")},
        "taskmanager.memory.jvm-metaspace.size": "256m",
        "taskmanager.cpu.cores": 1,
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 3,
        "jobmanager.rpc.port": free_port(),
        "rest.port": rest,
        "io.tmp.dirs": servers.folder,
    }
    (servers.folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    config = ["--configDir", servers.folder]
    entry = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
    servers.start("jobmanager", [*java, entry, *config], port=rest)
    for number in (1, 2):
        manager = [*java, "org.apache.flink.runtime.taskexecutor.TaskManagerRunner", *config]
        servers.start(f"taskmanager{number}", manager, env=_environment())
    main = "org.apache.beam.runners.flink.FlinkJobServerDriver"
    endpoint = _job_server(servers, java, main, "--flink-master", f"127.0.0.1:{rest}")
    wait_for(lambda: _count_at(f"http://127.0.0.1:{rest}/overview", "taskmanagers") == 2, "two task managers")
    return [*endpoint, *_beam_workers(servers.folder, "flink"), "--parallelism=2"]


def spark(servers):
    home = _require(TOOLS / "spark", "spark")
    (home / "RELEASE").touch()
    java = ["java", *_JVM, "-cp", f"{home}/jars/*"]
    env = _environment() | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.12", "SPARK_LOCAL_IP": "127.0.0.1"}
    port, web, rest = free_port(), free_port(), free_port()
    master = [*java, "-Dspark.master.rest.enabled=true", f"-Dspark.master.rest.port={rest}"]
    master += ["org.apache.spark.deploy.master.Master", "-h", "127.0.0.1", "-p", port, "--webui-port", web]
    servers.start("master", master, port=rest, env=env)
    url = f"spark://127.0.0.1:{port}"
    for number in (1, 2):
        own = ["-h", "127.0.0.1", "-c", 1, "-m", "2g", "--webui-port", free_port(), "-d", servers.folder / f"{number}"]
        servers.start(f"worker{number}", [*java, "org.apache.spark.deploy.worker.Worker", *own, url], env=env)
    driver = {"driver.host": "127.0.0.1", "ui.enabled": "false", "default.parallelism": 2}
    java += [f"-Dspark.{name}={value}" for name, value in driver.items()]
    endpoint = _job_server(
        servers, java, "org.apache.beam.runners.spark.SparkJobServerDriver", "--spark-master-url", url
    )
    wait_for(lambda: _count_at(f"http://127.0.0.1:{web}/json/", "aliveworkers") == 2, "two Spark workers")
    return [*endpoint, *_beam_workers(servers.folder, "spark")]


def by_master(servers, name):
    """Beam's options to start its own job server for a running Flink or Spark, from a cache that has only that one."""
    if name == "flink":
        release, options = "1.20", [f"--flink_master=127.0.0.1:{servers.ports['jobmanager']}"]
    else:
        url, rest = servers.started["worker1"].cmdline()[-1], f"http://127.0.0.1:{servers.ports['master']}"
        release, options = "3", [f"--spark_master_url={url}", f"--spark_rest_url={rest}"]
    libraries = "".join(f"  {jar.as_uri()}\n" for jar in sorted((TOOLS / name / "jars").glob("*.jar")))
    main = f"org.apache.beam.runners.{name}.{name.capitalize()}JobServerDriver"
    cached = servers.folder / f"beam-runners-{name}-{release}-job-server-{metadata.version('apache-beam')}.jar"
    with zipfile.ZipFile(cached, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nMain-Class: {main}\nClass-Path: \n{libraries}")
    java = [*_JVM, "-Dspark.driver.host=127.0.0.1", "-Dspark.ui.enabled=false"]
    return [*options, f"--jar_cache_dir={servers.folder}", *(f"--job_server_jvm_property={each}" for each in java)]
