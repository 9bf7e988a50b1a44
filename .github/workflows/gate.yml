name: gate

on: pull_request

permissions:
  contents: read

jobs:
  # The Action, on this project's own event model.
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        id: ringtrace
        continue-on-error: true
        with:
          command: test
          arguments: --package ringtrace-trace
      - run: test "$VERDICT" != failed
        env:
          VERDICT: ${{ steps.ringtrace.outputs.verdict }}
