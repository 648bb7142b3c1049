#!/usr/bin/env bash
# The whole hardware check, from a prebuilt binary, in under 10 minutes.
#
#   run.sh [--rehearse] [--fedmat PATH] [--out DIR] [--gpu INDEX] [--cuda-device INDEX]
#
# --rehearse runs the same steps at small sizes, accepts a software adapter, and runs the rivals
# on the CPU. $PYTHON names the interpreter that has NumPy, and PyTorch, CuPy or JAX.
# Exits 1 if a step fails or a result is wrong. A missed speed target is reported, and is no failure.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
fedmat=$here/../../target/release/fedmat
[[ -x $fedmat ]] || fedmat=fedmat
out=${OUT:-gpu-results}
python=${PYTHON:-python3}
rehearse=false
device=(--device gpu)
rival_options=()
worker_options=()

fail() {
    echo "error: $*" >&2
    exit 1
}

while (($#)); do
    case $1 in
    --rehearse) rehearse=true ;;
    --fedmat) fedmat=${2:?--fedmat needs a path} && shift ;;
    --out) out=${2:?--out needs a folder} && shift ;;
    --gpu) device+=(--gpu "${2:?--gpu needs an index}") && worker_options+=(--gpu "$2") && shift ;;
    --cuda-device) rival_options+=(--cuda-device "${2:?--cuda-device needs an index}") && shift ;;
    -h | --help) sed -n '2,8s/^# \{0,1\}//p' "$0" && exit ;;
    *) fail "unknown argument $1; see --help" ;;
    esac
    shift
done
command -v "$fedmat" >/dev/null || fail "there is no binary at $fedmat; name one with --fedmat"

# Odd sizes leave ragged tiles. On hardware, `tall` is past 2 GiB and so past one binding.
if $rehearse; then
    tall=2003x101 narrow=10007x16,5003x64 square=131x131 table=1009x23
    columns=20011x1,10007x2,2003x10,211x100,23x1000 pairs=10007x2
    sweep_seconds=5
    rival_options+=(--on-cpu)
    worker_options+=(--rehearse --rows 5003 --cols 7)
else
    tall=2700001x101 narrow=8000009x16,2000003x64 square=4096x4096 table=1000003x100
    columns=48000013x1,24000001x2,4800007x10,480013x100,48017x1000 pairs=24000001x2
    sweep_seconds=20
fi

readonly TOTAL_SECONDS=580
failed=()
mkdir -p "$out"
rm -f "$out/rivals.json" "$out/workers.json"
measured=()

# step NAME SECONDS COMMAND...: keeps the output in NAME.txt, and notes a failure without stopping.
step() {
    local name=$1 limit=$2 left=$((TOTAL_SECONDS - SECONDS))
    shift 2
    ((limit <= left)) || limit=$((left > 0 ? left : 1))
    echo "== $name (at $SECONDS s)"
    timeout --foreground --kill-after 2 "$limit" "$@" 2>&1 | tee "$out/$name.txt" && return
    case ${PIPESTATUS[0]} in
    124 | 137) failed+=("$name (stopped after $limit s)") ;;
    *) failed+=("$name") ;;
    esac
}

# bench NAME SECONDS ARGUMENTS...: every cell of every result is compared with the reference.
bench() {
    local name=$1 limit=$2
    shift 2
    rm -f "$out/$name.json"
    step "$name" "$limit" "$fedmat" bench "${device[@]}" --json "$out/$name.json" "$@"
}

# The same, for results that the targets speak of.
targeted() {
    bench "$@"
    if [[ -s $out/$1.json ]]; then measured+=("$out/$1.json"); fi
}

# On a card that fedmat has not met, this includes the tuning.
bench adapter 180 --only sum --shape 1000x10
((${#failed[@]} == 0)) || fail "no adapter could run a kernel; \`fedmat devices\` says what was found"
if ! $rehearse && ! grep -q '"kind": "gpu"' "$out/adapter.json"; then
    fail "the adapter is a software one, and its speed is not GPU speed; --rehearse tries the steps on it"
fi

step self-test 90 "$fedmat" devices "${device[@]}"
targeted tall 150 --only slices,maps,reductions,matvec,vecmat,matmul,crossprod,tsmm,tsmm_weighted,chains --shape $tall
targeted scans 90 --only cumsum,cumprod,cummin,cummax --shape $columns
targeted pairs 20 --only cumsumprod --shape $pairs
targeted tsmm 60 --only grams --shape $narrow
targeted gemm 45 --only gemm --shape $square
targeted algorithms 90 --only algorithms --shape $table

if command -v "$python" >/dev/null && ((${#measured[@]})); then
    step workers 120 "$python" "$here/workers.py" --fedmat "$(command -v "$fedmat")" --out "$out/workers.json" \
        ${worker_options[@]+"${worker_options[@]}"}
    [[ -s $out/workers.json ]] && measured_too=(--workers "$out/workers.json") || measured_too=()
    step rivals 260 "$python" "$here/rivals.py" --seconds 230 --out "$out/rivals.json" \
        ${rival_options[@]+"${rival_options[@]}"} "${measured[@]}"
    step targets 5 "$python" "$here/targets.py" --rivals "$out/rivals.json" \
        ${measured_too[@]+"${measured_too[@]}"} "${measured[@]}" >/dev/null
else
    echo "== workers, rivals and targets are skipped: they need $python and a measurement" | tee "$out/targets.txt"
fi

# The sweep shrinks to the time that is left.
left=$((TOTAL_SECONDS - SECONDS - 20))
if ((left > 0)); then
    bench sweep $((left + 20)) --seconds $((left < sweep_seconds ? left : sweep_seconds)) --html "$out/sweep.html"
else
    echo "== the sweep is skipped: no time is left"
fi

echo "== targets"
cat "$out/targets.txt"
((${#failed[@]} == 0)) || fail "these steps failed: ${failed[*]}"
if $rehearse; then
    echo "The rehearsal passed in $SECONDS s. None of it is GPU speed. The results are in $out."
else
    echo "Every result was right, in $SECONDS s. The results are in $out."
fi
