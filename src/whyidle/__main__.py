from whyidle.cli import main

main()
