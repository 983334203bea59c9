"""Groups the sales in a Parquet file by shop and day, and joins each group to its shop's city.

Usage: python examples/parquet_report.py [SALES.parquet SHOPS.parquet]

Sales have the columns shop, day, customer and price, and shops have shop and city. With no files it
makes some up. It needs pyarrow.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import cuhash


def make_up(folder, rows=200_000):
    draw = np.random.default_rng(0)
    names = np.array([f"shop-{number}" for number in range(40)])
    sales = {
        "shop": pa.array(draw.choice(names, rows), mask=draw.random(rows) < 0.01),
        "day": np.datetime64("2025-01-01") + draw.integers(0, 30, rows),
        "customer": draw.zipf(1.5, rows).astype(str),
        "price": pa.array(draw.gamma(2, 10, rows).round(2), mask=draw.random(rows) < 0.05),
    }
    shops = {"shop": names[:-2], "city": draw.choice(["Lyon", "Osaka", "Quito"], len(names) - 2)}
    paths = folder / "sales.parquet", folder / "shops.parquet"
    for columns, path in zip((sales, shops), paths, strict=True):
        pq.write_table(pa.table(columns), path, row_group_size=50_000)
    return paths


def report(sales, shops):
    groups = cuhash.group_by(sales.select(["shop", "day"]), order="sorted")
    totals = groups.agg(
        revenue=(sales["price"], "sum"),
        mean_price=(sales["price"], "mean"),
        customers=(sales["customer"], "nunique"),
    )
    daily = pa.table({name: groups.keys[name] for name in ("shop", "day")} | totals)
    rows, shop_rows = cuhash.join(daily["shop"], shops["shop"], "left", nulls_equal=False)
    cities = shops["city"].take(pa.array(shop_rows, mask=shop_rows < 0))
    return daily.take(rows).append_column("city", cities)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", metavar="FILE")
    files = parser.parse_args().files
    if len(files) not in (0, 2):
        parser.error("name a file of sales and one of shops, or neither")
    with tempfile.TemporaryDirectory() as folder:
        try:
            sales, shops = map(pq.read_table, files or make_up(Path(folder)))
            result = report(sales, shops)
        except (OSError, KeyError, TypeError, ValueError) as error:
            parser.error(f"{type(error).__name__}: {error}")
    print(f"{len(sales):,} sales make {len(result):,} rows. Those with the most revenue:")
    for row in result.sort_by([("revenue", "descending")])[:5].to_pylist():
        print(
            "{shop!s:>10} {city!s:>8} {day} {revenue:>10,.2f} {customers:>5} customers".format(
                **row
            )
        )
