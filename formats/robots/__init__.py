"""Robot episodes as LeRobot, ALOHA and robomimic store them."""
