# Copy to .github/workflows/, and set the variable SHAPEWATCH_GIT to shapewatch's git URL and
# SHAPEWATCH_REV to the commit to use.
name: tool contracts

on:
  pull_request:
  schedule: [{cron: "17 * * * *"}]

permissions: {contents: read}

jobs:
  contracts:
    runs-on: ubuntu-latest
    env:
      INVENTORY_URL: ${{ vars.INVENTORY_URL }}
    steps:
      - uses: actions/checkout@v4

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/shapewatch
          key: shapewatch-${{ runner.os }}-${{ vars.SHAPEWATCH_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        env:
          GIT_URL: ${{ vars.SHAPEWATCH_GIT }}
          REV: ${{ vars.SHAPEWATCH_REV }}
        run: cargo install --locked --git "$GIT_URL" --rev "$REV" shapewatch

      - name: The tools keep their contracts
        env:
          INVENTORY_TOKEN: ${{ secrets.INVENTORY_TOKEN }}
        run: shapewatch probe run --junit probes.xml

      # Uses the faults in .agentbreak/, which `shapewatch chaos init` writes.
      - name: The agent copes when they break them
        if: github.event_name == 'pull_request'
        env:
          INVENTORY_TOKEN: ${{ secrets.INVENTORY_TOKEN }}
        run: >-
          shapewatch chaos run --seed 1 --min-score 80 --junit chaos.xml
          --upstream-env INVENTORY_URL --check ./check-answer -- ./run-agent

      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: results, path: "*.xml"}
