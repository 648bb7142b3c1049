"""Writes three Parquet files.

column_types.parquet has one column of each common type, in two row groups, with pandas's row names. units.parquet has
long decimals, durations and times of day, with a checksum on each page. lists.parquet has embeddings, with gaps.
"""

from datetime import date, datetime, time, timedelta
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

stays = [timedelta(seconds=90.5), timedelta(days=1), timedelta(microseconds=1)]
clocks = [time(13, 45), time(0, 0, 1, 500_000), time(23, 59, 59)]
narrow = ["0.123456789012345678", "7.000000000000000001", "-98765.432109876543210987"]
units = {
    "wide": pa.array(map(Decimal, ["1.5", "100.25", "-3"]), pa.decimal256(76, 38)),
    "narrow": pa.array(map(Decimal, narrow), pa.decimal128(38, 18)),
    "stay_ns": pa.array(stays, pa.duration("ns")),
    "stay_us": pa.array(stays, pa.duration("us")),
    "stay_s": pa.array([90, 86_400, 0], pa.duration("s")),
    "clock_ms": pa.array(clocks, pa.time32("ms")),
    "clock_ns": pa.array(clocks, pa.time64("ns")),
}
pq.write_table(pa.table(units), Path(__file__).with_name("units.parquet"), compression="none", write_page_checksum=True)

lists = {
    "id": [1, 2, 3, 4],
    "e": pa.array([[0.5, 1, 2], None, [3, None, 4], [5, 6, 7]], pa.list_(pa.float32(), 3)),
    "one": pa.array([[7], [None], None, [8]], pa.list_(pa.int64(), 1)),
    "tag": ["a", "b", "c", "d"],
    "ragged": [[1], [], [2, 3], None],
}
pq.write_table(pa.table(lists), Path(__file__).with_name("lists.parquet"), row_group_size=3)
