"""The online detector: anchors, online NMS and SuppressNet."""
