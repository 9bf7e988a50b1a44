name: ringtrace
description: Fails a change that makes more calls or allocations than its base, or is slower, and names the function.
branding:
  icon: activity
  color: orange

inputs:
  command:
    description: "`test` or `bench` for a Rust package, or `program` for any build."
    default: test
  base:
    description: The git revision to compare with. The default is the base of the pull request, or what was there before the push.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  build:
    description: For `program`, the command that builds it.
    default: ""
  run:
    description: For `program`, the program and its arguments.
    default: ""
  arguments:
    description: More flags, as for a shell.
    default: ""
  working-directory:
    description: Where to run.
    default: .

outputs:
  verdict:
    description: "`regressed`, `unchanged`, `improved`, `inconclusive` or `failed`."
    value: ${{ steps.compare.outputs.verdict }}
  markdown:
    description: The path of the summary, for a comment.
    value: ${{ steps.compare.outputs.markdown }}
  bencher:
    description: The path of the totals, as JSON for Bencher.
    value: ${{ steps.compare.outputs.bencher }}

runs:
  using: composite
  steps:
    - name: Install ringtrace
      shell: bash
      run: command -v cargo-ringtrace || cargo install --locked --path "$GITHUB_ACTION_PATH/crates/cli"
    - name: Compare
      id: compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        BASE: ${{ inputs.base }}
        BUILD: ${{ inputs.build }}
        RUN: ${{ inputs.run }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh"'
