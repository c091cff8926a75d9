from atc_det.commands.main import main

raise SystemExit(main())
