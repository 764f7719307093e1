"""Messages, units and the science. Nothing here touches a socket, a database or a clock."""
