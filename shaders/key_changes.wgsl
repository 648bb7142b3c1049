// 1 for each row whose key is not that of the row above. `keys` starts `p.above` rows before the result, 0 or 1.

fn run(workgroup: u32, thread: u32) {
    let row = workgroup * THREADS + thread;
    if row < p.rows {
        let at = row + p.above;
        set_result(row, 0u, flag(!same(keys(at, 0u), keys(max(at, 1u) - 1u, 0u))));
    }
}
