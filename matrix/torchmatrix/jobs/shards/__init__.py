"""Spreads a run over devices or a cluster, and joins the shards again."""
