from textattack_detect._cli import main

main()
