"""Files: locations, atomic writes, the archive format, the cache and downloads."""
