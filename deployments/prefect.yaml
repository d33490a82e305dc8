# Register with:  prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
# SRE_STUDIES must be the folder of your studies, as the Prefect worker sees it. Relative paths in the
# parameters start there. docs/service.md explains the rest.
name: signature-sre

# Without this step, a run works in a temporary folder that is deleted afterwards.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $SRE_STUDIES }}"

deployments:
  - name: on-demand
    entrypoint: sre_flows.calibration.calibrate
    work_pool: { name: sre }

  - name: on-demand
    entrypoint: sre_flows.comparison.benchmark
    work_pool: { name: sre }
    parameters: { out: benchmark }

  - name: on-demand
    entrypoint: sre_flows.evidence.compare
    work_pool: { name: sre }

  - name: daily
    entrypoint: sre_flows.calibration.monitor
    work_pool: { name: sre }
    parameters: { study: surveillance/study.toml, out: surveillance/runs, top_up: 100 }
    # Switch it on once the parameters name your study. An update that finds the last one still
    # running ends as Skipped.
    schedules:
      - { cron: "0 6 * * *", timezone: UTC, active: false }
