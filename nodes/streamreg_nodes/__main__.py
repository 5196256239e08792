from streamreg_nodes.cli import app

app(prog_name="streamreg")
