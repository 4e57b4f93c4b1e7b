"""The methods of MdpService, by subject."""
