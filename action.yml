name: Offlane
description: Runs a command on an emulated AMD GPU under `offlane check`, and keeps its findings and coverage

inputs:
  run:
    description: The commands to check, for bash
    required: true
  arch:
    description: The GPU to emulate, such as gfx942. By default, each process gets one that it has code for.
    default: ""
  options:
    description: Further options of `offlane check`, with white space between them and no quotes
    default: ""
  artifact:
    description: The name of the artifact that gets the two files. It must differ between the jobs of a matrix.
    default: offlane
  code-scanning:
    description: "Whether the findings go to code scanning, which takes the permission `security-events: write`"
    default: "true"

outputs:
  sarif:
    description: The path of the findings, as SARIF
    value: ${{ steps.check.outputs.sarif }}
  coverage:
    description: The path of the coverage, as an lcov tracefile
    value: ${{ steps.check.outputs.coverage }}

runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action.sh" locate'
    - id: restore
      if: steps.locate.outputs.key != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.locate.outputs.folder }}
        key: ${{ steps.locate.outputs.key }}
    - if: steps.locate.outputs.key != ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action.sh" install'
    - if: steps.locate.outputs.key != '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.locate.outputs.folder }}
        key: ${{ steps.locate.outputs.key }}
    - id: check
      shell: bash
      # Through the environment, an input stays text.
      env:
        ACTION_RUN: ${{ inputs.run }}
        ACTION_ARCH: ${{ inputs.arch }}
        ACTION_OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/.github/action.sh" check'
    - if: ${{ !cancelled() && steps.check.outputs.sarif != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ steps.check.outputs.sarif }}
          ${{ steps.check.outputs.coverage }}
    - if: ${{ !cancelled() && steps.check.outputs.sarif != '' && inputs.code-scanning == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.sarif }}
        category: ${{ inputs.artifact }}
