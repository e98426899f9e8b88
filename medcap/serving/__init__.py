"""The web page and the JSON API behind `medcap.serve`."""
