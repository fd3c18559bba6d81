"""From artifacts to a diagnosis. Nothing here touches the host that it runs on."""
