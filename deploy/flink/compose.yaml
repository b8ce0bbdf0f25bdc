# Flink on one machine: two task managers of two slots, each with a pool of Python workers, and Beam's job server.
# Build the image from deploy/Dockerfile first. The commands are in docs/clusters.md.
name: shardwright-flink

x-data: &data ${DATA:?set DATA to the absolute path of the folder to mount as /data}:/data

# The job server leaves a job's wheel here, and the task managers hand it to their workers.
x-artifacts: &artifacts artifacts:/artifacts

x-pool: &pool
  image: shardwright
  pull_policy: never
  init: true
  restart: unless-stopped
  command: [--worker_pool]
  volumes: [*data]

x-flink: &flink
  image: flink:1.20-java11
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 3
      taskmanager.numberOfTaskSlots: 2
      taskmanager.memory.process.size: 2g

x-taskmanager: &taskmanager
  <<: *flink
  command: [taskmanager]
  depends_on: [jobmanager]
  volumes: [*artifacts]

services:
  jobmanager:
    <<: *flink
    command: [jobmanager]
    ports: ["127.0.0.1:8081:8081"]

  taskmanager-1: *taskmanager
  taskmanager-2: *taskmanager

  # A Beam worker calls its task manager back on localhost, so each pool shares the network of one.
  pool-1:
    <<: *pool
    network_mode: service:taskmanager-1
  pool-2:
    <<: *pool
    network_mode: service:taskmanager-2

  job-server:
    image: apache/beam_flink1.20_job_server:${BEAM:-2.77.0}
    command: [--flink-master=jobmanager:8081, --job-host=job-server, --artifacts-dir=/artifacts]
    depends_on: [jobmanager]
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
