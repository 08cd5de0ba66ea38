"""`inlier warmup`: fill the cache of compiled code."""

import click


@click.command()
def command() -> None:
    """Compile everything now, so that later commands start at once."""
    from inlier.compiled.cache import cache_folder

    click.echo(f"Compiled code is kept in {cache_folder()}")
