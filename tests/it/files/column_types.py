"""Writes column_types.parquet: one column of each common type, in two row groups, with pandas's row names."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

table = pa.table(
    {
        "f32": pa.array([0.5, None, 2], pa.float32()),
        "i8": pa.array([-3, None, 4], pa.int8()),
        "u64": pa.array([2**63, None, 1], pa.uint64()),
        "price": pa.array([Decimal("-12.34"), None, Decimal("0.05")], pa.decimal128(9, 2)),
        "ill": [True, None, False],
        " city ": pa.array(["Zu\u0308rich ", None, "Oslo"]).dictionary_encode(),
        "day": [date(2024, 2, 29), None, date(1969, 12, 31)],
        "born": pa.array([datetime(2024, 2, 29), None, datetime(1969, 12, 31)], pa.timestamp("ns")),
        "seen": pa.array([datetime(2024, 2, 29), None, datetime(1999, 1, 2, 3, 4, 5)], pa.timestamp("ms")),
        "__index_level_0__": [7, 8, 9],
    }
)
pq.write_table(table, Path(__file__).with_suffix(".parquet"), row_group_size=2, compression="zstd", store_schema=False)
