"""Models and logs as tables: CSV, Parquet and data frames. The only code that imports polars."""
