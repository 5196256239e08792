from streamreg_nodes.cli.app import app

app(prog_name="streamreg")
