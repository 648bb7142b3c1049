// A host's own operation. The host writes `fn cell(row: u32, col: u32) -> real`, and a thread takes one cell.

#insert CELL

fn run(workgroup: u32, thread: u32) {
    let index = workgroup * THREADS + thread;
    if index / p.cols < p.rows {
        set_result(index / p.cols, index % p.cols, cell(index / p.cols, index % p.cols));
    }
}
