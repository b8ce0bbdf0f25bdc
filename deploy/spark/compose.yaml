# Spark on one machine: two workers of two cores, each with a pool of Python workers, and Beam's job server.
# Build the image from deploy/Dockerfile first. The commands are in docs/clusters.md.
name: shardwright-spark

x-data: &data ${DATA:?set DATA to the absolute path of the folder to mount as /data}:/data

# The job server leaves a job's wheel here, and the executors hand it to their workers.
x-artifacts: &artifacts artifacts:/artifacts

x-pool: &pool
  image: shardwright
  pull_policy: never
  init: true
  restart: unless-stopped
  command: [--worker_pool]
  volumes: [*data]

# The job server is Spark's driver, so the cluster has the release that is packed into it.
x-spark: &spark
  image: apache/spark:3.5.0
  entrypoint: [/opt/spark/bin/spark-class]
  init: true

x-worker: &worker
  <<: *spark
  command: [org.apache.spark.deploy.worker.Worker, -c, "2", -m, 2g, -d, /tmp/work, "spark://master:7077"]
  depends_on: [master]
  volumes: [*artifacts]

services:
  master:
    <<: *spark
    command: [org.apache.spark.deploy.master.Master, --host, master]
    ports: ["127.0.0.1:8080:8080"]

  worker-1: *worker
  worker-2: *worker

  # A Beam worker calls its executor back on localhost, so each pool shares the network of one.
  pool-1:
    <<: *pool
    network_mode: service:worker-1
  pool-2:
    <<: *pool
    network_mode: service:worker-2

  job-server:
    image: apache/beam_spark3_job_server:${BEAM:-2.77.0}
    command: ["--spark-master-url=spark://master:7077", --job-host=job-server, --artifacts-dir=/artifacts]
    environment:
      # Executors call the driver by this name. More tasks than cores let Spark even out the work.
      JAVA_TOOL_OPTIONS: -Dspark.driver.host=job-server -Dspark.default.parallelism=16
    depends_on: [master]
    volumes: [*artifacts]

  # For `docker compose run`. It has the workers' Python and libraries.
  shardwright:
    image: shardwright
    pull_policy: never
    profiles: [submit]
    entrypoint: [shardwright]
    volumes: [*data]

volumes:
  artifacts:
