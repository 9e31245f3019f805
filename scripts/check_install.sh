#!/usr/bin/env bash
# Installs the last commit in each way given, into a new environment outside the checkout, and
# runs what was installed. PYTHON is the interpreter, and TORCH_INDEX the index that has torch.
#
#   scripts/check_install.sh wheel git image client
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
export TORCH_INDEX=${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet "$checkout" "$scratch/source"
export VENV=$scratch/venv ONTAL_HOME=$scratch/home

new_environment() {
    "$python" -m venv "$VENV"
}

add() {
    "$VENV/bin/pip" install --quiet --no-compile "$@"
}

# Everything else is left unpinned, as a user's pip would find it.
add_torch() {
    add --no-deps --index-url "$TORCH_INDEX" "$(grep '^torch==' "$scratch/source/constraints.txt")"
}

run_demo() {
    "$VENV/bin/pip" check
    "$VENV/bin/ontal" demo --seconds 10 </dev/null | tee demo.txt
    grep --quiet 'Found [1-9]' demo.txt
}

check_wheel() {
    new_environment
    "$VENV/bin/pip" wheel --quiet --no-deps "$scratch/source"
    add_torch
    add ontal-*.whl
    run_demo
}

check_git() {
    new_environment
    add_torch
    add "git+file://$checkout"
    run_demo
}

check_image() {
    local instruction arguments files
    sed -n '/ AS build$/,/^FROM/p' "$scratch/source/Dockerfile" >stage
    while read -r instruction arguments; do
        case $instruction in
        COPY)
            read -ra files <<<"${arguments% *}"
            mkdir -p "$(dirname "${arguments##* }")"
            cp -r "${files[@]/#/$scratch/source/}" "${arguments##* }"
            ;;
        RUN) PIP_QUIET=1 sh -c "${arguments/#python/$python}" </dev/null ;;
        esac
    done <stage
    rm -r models service clients # the image's last stage has the environment alone
    run_demo
}

check_client() {
    new_environment
    add "$scratch/source/clients/python"
    "$VENV/bin/pip" list --format freeze | tee installed.txt
    if grep -E '^(torch|numpy|av)==' installed.txt; then return 1; fi
    "$VENV/bin/python" -c 'import ontal_client'
    add "$scratch/source/clients/python[video]" mypy types-grpcio types-protobuf
    cp -r "$scratch/source/clients/python/ontal_client" "$scratch/source/clients/examples" .
    "$VENV/bin/mypy" --strict --no-warn-unused-ignores ontal_client
    rm -r ontal_client # so that the examples see the installed one, as a user's program does
    "$VENV/bin/mypy" --strict examples
}

for way in "$@"; do
    rm -rf "$VENV" "$ONTAL_HOME"
    cd "$(mktemp -d -p "$scratch")"
    "check_$way"
    echo "Passed: $way, on $("$python" --version)."
done
