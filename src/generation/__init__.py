"""One generation interface: a local engine, a server client and a reply cache."""
