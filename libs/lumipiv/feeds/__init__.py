"""What a stream is fed from: a recording that is replayed, a folder that is being written, or an RTSP camera."""
