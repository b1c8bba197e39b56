image: busybox:1
replicas: 1
greeting: Hello
