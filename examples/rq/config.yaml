plugins:
  - scalerType: rq
    address: 127.0.0.1:9400
