apiVersion: v2
name: hello
description: A web server with one page
version: 1.0.0
