#!/usr/bin/env bash
# The steps of action.yml. The argument names one.
set -euo pipefail

folder=$RUNNER_TEMP/offlane

case $1 in
locate)
    # An `offlane` on the path is used as it is. Any other is built once for its sources and C library.
    if ! command -v offlane >/dev/null; then
        sum=$(
            cd "$GITHUB_ACTION_PATH"
            getconf GNU_LIBC_VERSION
            find . \( -name .git -o -name target \) -prune -o -type f -exec sha256sum {} + | sort
        )
        echo "key=offlane-$(sha256sum <<<"$sum" | cut -c1-32)" >>"$GITHUB_OUTPUT"
        echo "folder=$folder" >>"$GITHUB_OUTPUT"
    fi
    ;;
install)
    if [[ ! -x $folder/bin/offlane ]]; then
        if ! command -v cargo >/dev/null; then
            echo "::error::Building Offlane takes Rust 1.95. Install that, or put offlane on the path."
            exit 1
        fi
        cargo install --locked --path "$GITHUB_ACTION_PATH/cli" --root "$folder" --target-dir "$folder-build"
    fi
    echo "$folder/bin" >>"$GITHUB_PATH"
    ;;
check)
    results=$(mktemp --directory "$folder-results-XXXXXX")
    echo "sarif=$results/findings.sarif" >>"$GITHUB_OUTPUT"
    echo "coverage=$results/coverage.info" >>"$GITHUB_OUTPUT"
    read -r -d '' -a options <<<"$ACTION_OPTIONS" || true
    exec offlane check --gpu ${ACTION_ARCH:+--arch "$ACTION_ARCH"} "${options[@]}" \
        --sarif "$results/findings.sarif" --coverage "$results/coverage.info" \
        -- bash -eo pipefail -c "$ACTION_RUN"
    ;;
*)
    echo "usage: $0 locate|install|check" >&2
    exit 2
    ;;
esac
