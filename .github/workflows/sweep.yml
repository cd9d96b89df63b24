# Times nearside beside its peers on a runner of your choice, and keeps the page.
# Start it from the Actions tab of a fork, or with: gh workflow run sweep.yml -f runner=LABEL
name: Sweep

on:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of a Linux runner that has a C compiler. Only an idle machine of your own gives sound figures
        required: true
        default: ubuntu-latest
      time-limit:
        description: When to stop and keep the results so far, such as 10m or 1h30m
        required: true
        default: 30m
      arguments:
        description: More arguments for the sweep, such as "map cache --threads 1,64,128"
        required: false

permissions:
  contents: read

jobs:
  sweep:
    runs-on: ${{ inputs.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - run: cargo build --release --locked --package nearside-bench --bin nearside-bench
      - name: Sweep
        env:
          # Passed as variables, so that the shell never runs an input.
          TIME_LIMIT: ${{ inputs.time-limit }}
          ARGUMENTS: ${{ inputs.arguments }}
        run: |
          read -ra arguments <<<"$ARGUMENTS"
          target/release/nearside-bench sweep --time-limit "$TIME_LIMIT" \
            --html sweep.html --json sweep.json "${arguments[@]}" | tee sweep.txt
      - name: Show the verdict
        run: |
          { echo '```'; sed '/^The lead is/q' sweep.txt | sed '$d'; echo '```'; } >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        # The files are saved during the run, so one that is cancelled leaves results too.
        if: always()
        with:
          name: sweep
          path: sweep.*
