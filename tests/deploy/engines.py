"""Each engine runs a query over an Arrow table named `data`, and gives the names and the rows of the result."""

import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pyarrow as pa


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def result(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


class DuckDB:
    dialect = "duckdb"

    def run(self, sql, table):
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
            connection.register("data", table)
            return result(connection.execute(f"SELECT * FROM ({sql})"))


class SQLite:
    dialect = "sqlite"

    def run(self, sql, table):
        rows = [[value.isoformat() if isinstance(value, date) else value for value in row] for row in rows_of(table)]
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute(f"CREATE TABLE data ({', '.join(map(quoted, table.column_names))})")
            connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * table.num_columns)})", rows)
            return result(connection.execute(f"SELECT * FROM ({sql})"))


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection

    def run(self, sql, table):
        types = {"double": "float8", "float": "float4", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}
        columns = [
            f"{quoted(own.name)} {'timestamp' if pa.types.is_timestamp(own.type) else types.get(str(own.type), 'text')}"
            for own in table.schema
        ]
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE data ({', '.join(columns)})")
            with cursor.copy("COPY data FROM STDIN") as copy:
                for row in rows_of(table):
                    copy.write_row(row)
            return result(cursor.execute(sql))


class Spark:
    dialect = "spark"

    def __init__(self, session, as_job=False):
        """Unless it must run `as_job`, Spark answers for a small table while it plans, with no generated code."""
        self.session, self.as_job = session, as_job

    def run(self, sql, table):
        from pyspark.sql.pandas.types import from_arrow_schema

        numbered = table.rename_columns([f"c{index}" for index in range(table.num_columns)])
        frame = self.session.createDataFrame(numbered, from_arrow_schema(numbered.schema, prefer_timestamp_ntz=True))
        frame = frame.repartition(1) if self.as_job else frame
        frame.toDF(*table.column_names).createOrReplaceTempView("data")
        found = self.session.sql(sql)
        return found.columns, [tuple(row) for row in found.collect()]
