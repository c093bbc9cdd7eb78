version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are Recommender, Data and Admin.
    - SERVICE_SUFFIX
